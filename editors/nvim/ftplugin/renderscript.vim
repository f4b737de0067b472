runtime! ftplugin/c.vim ftplugin/c.lua
