"""Tree decoders that grow point clouds level by level (Son and Kim), and completion with them."""
