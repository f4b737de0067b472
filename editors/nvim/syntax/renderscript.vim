if exists('b:current_syntax')
  finish
endif
runtime! syntax/c.vim
syntax keyword cStorageClass RS_KERNEL
syntax match cType /\v<(u?(char|short|int|long)|half|float|double)[234]?>|<rs_\w+>/
let b:current_syntax = 'renderscript'
