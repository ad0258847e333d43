from ecluse.cli.approver.key_delay import KeyDelay


def test_closed_until_the_request_has_been_on_screen():
    guard = KeyDelay()
    assert not guard.admits(100)
    guard.shown(100)
    assert guard.admits(101)
    guard.close()
    assert not guard.admits(200)


def test_a_key_pressed_before_the_request_was_drawn_is_refused():
    guard = KeyDelay()
    guard.shown(100)
    assert not guard.admits(99)


def test_a_held_key_never_gets_through():
    guard = KeyDelay()
    guard.shown(100)
    assert not any(guard.admits(100.66 + repeat * 0.04) for repeat in range(100))
    assert guard.admits(106)
