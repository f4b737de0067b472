"""The Python interface: `load`, the bases of generated classes, the import hook and IPython support."""
