"""Host and device storage, and the buffers that view it."""
