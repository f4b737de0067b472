"""The bitmask of the parameters that a kernel takes."""

from enum import IntFlag


class Signature(IntFlag):
    IN = 0x01
    OUT = 0x02
    USER_DATA = 0x04
    X = 0x08
    Y = 0x10
    KERNEL = 0x20  # has the kernel attribute, so takes and returns cells by value
    Z = 0x40
    CONTEXT = 0x80
