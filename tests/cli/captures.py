"""The metadata of a capture's files, written by hand as capture_record.hpp describes it."""


def metadata_of(rank, ranks, /, **changes):
    """A change to None leaves the key out."""
    metadata = {
        "ringbench_capture": 1,
        "rank": rank,
        "ranks": ranks,
        "world": ranks,
        "group": ",".join(map(str, range(ranks))),
        "run": "a",
        "folder": "f",
        "call": 2,
        "group_call": 5,
        "backward": 1,
        "time": "2026-03-01T12:00:00.000Z",
        "note": "",
    }
    return {key: str(value) for key, value in (metadata | changes).items() if value is not None}
