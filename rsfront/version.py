"""The release version, and the versions of the stored formats."""

VERSION = "0.1.0"
# The format of generated modules. Every release runs the modules of all earlier formats.
MODULE_FORMAT = 1
# The format of a pickled Script, with the same guarantee.
PICKLE_FORMAT = 2
