class Failure(Exception):
    """Something went wrong that the message explains. While planning, it makes the resource unknown."""
