"""The image and `.npy` files of `rsfront run`. An operation that would lose data raises ValueError."""
