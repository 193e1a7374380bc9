"""The tape. Read `op`, `entry`, `apply` and `backward`, in that order; docs/internals.md follows an example."""
