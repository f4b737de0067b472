"""Tracks the caller's arrays for the duration of one call, and writes results back to them."""

from collections.abc import Hashable

from rsfront.runtime.memory.external_storage import ExternalStorage
from rsfront.runtime.memory.storage import BorrowedStorage, HostArrayStorage, Storage


def is_writable(storage: Storage) -> bool:
    if isinstance(storage, HostArrayStorage):
        return storage.array.flags.writeable
    return storage.array.is_writable if isinstance(storage, ExternalStorage) else True


def get_identity(storage: Storage) -> Hashable:
    """Returns a key that is equal for views of one object. Read-only and writable views are distinct."""
    return storage.identity, is_writable(storage)


def get_name(storage: Storage) -> str:
    return storage.name if isinstance(storage, BorrowedStorage) else "an Allocation"


class BorrowSet:
    """The borrowed and exported arrays that a call has opened. Identical views share one storage."""

    def __init__(self) -> None:
        self._storages: dict[Hashable, Storage] = {}

    def open_storage(self, storage: Storage) -> Storage:
        """Returns the storage through which this call accesses `storage`."""
        if not (isinstance(storage, BorrowedStorage) or storage.is_shared):
            return storage
        identity = get_identity(storage)
        if identity not in self._storages:
            if isinstance(storage, BorrowedStorage):
                storage = storage.clone()
            else:
                storage.write_back()  # an interrupted call may have left it on another device
            self._storages[identity] = storage
        return self._storages[identity]

    def __len__(self) -> int:
        return len(self._storages)

    def truncate(self, count: int) -> None:
        """Drops all but the first `count` arrays, without writing them back."""
        while len(self._storages) > count:
            self._storages.popitem()

    def write_back(self) -> None:
        """The arrays stay open at the same host addresses, which a running script may hold in registers."""
        errors = []
        for storage in reversed([*self._storages.values()]):
            try:
                storage.write_back()
            except BaseException as error:  # the other arrays must still be written back
                errors.append(error)
        if errors:
            raise next((raised for raised in errors if not isinstance(raised, Exception)), errors[0])
