"""A detached run's messages are read by whichever release collects them."""

from lab.hosts.remote.messages import StatusMessage


def test_an_earlier_releases_last_message_keeps_its_error():
    stored = '{"host": "node1", "end": true, "trouble": "the disk is full"}'
    assert StatusMessage.model_validate_json(stored).model_dump()["trouble"] == "the disk is full"
