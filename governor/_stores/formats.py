"""The version of what a durable store holds."""

FORMAT = 2


def unknown_format(found: object) -> str:
    return (
        f"it has format version {found}, and this release reads up to version {FORMAT}; "
        "upgrade loop-governor to use a newer store"
    )
