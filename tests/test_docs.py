from docs import reference


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "run `make docs`"
