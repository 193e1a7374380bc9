"""The tape. Read `op`, `entry`, `apply` and `backward`, in that order."""
