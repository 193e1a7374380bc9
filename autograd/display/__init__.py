"""Pictures and notebook views of the tape."""

__all__: list[str] = []
