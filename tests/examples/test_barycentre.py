from examples import barycentre


def test_both_frameworks_reach_the_barycentre(capsys):
    barycentre.main()
    lines = capsys.readouterr().out.splitlines()
    residuals = [float(line.split()[-1]) for line in lines if ", ours" in line]
    assert len(lines) == 4 and len(residuals) == 2
    assert max(residuals) < 1e-12
