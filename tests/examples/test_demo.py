from examples import demo


def test_our_rows_are_right_in_every_library(capsys):
    demo.main()
    rows = [line for line in capsys.readouterr().out.splitlines() if ", ours" in line]
    assert not [row for row in rows if "nan" in row or "inf" in row or "False" in row]
    assert sum("[6. 0. 0. 0.]" in row for row in rows) == 3
    assert sum("[0.6 0.8] float32" in row for row in rows) == 6
