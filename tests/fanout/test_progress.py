from agentd.orchestration.fanout.progress import Bar, line
from agentd.protocol import Tally

TALLY = Tally(total=2000, complete=997, failed=3, cost_usd=1.5)


def test_the_bar_shows_counts_cost_and_time_left_in_any_width():
    assert line(TALLY, 75, 63) == "[#####-----] 997/2,000 complete, 3 failed, $1.50, 0:01:15 left"
    assert all(len(line(TALLY, 75, columns)) < columns for columns in range(2, 120))


def test_nothing_is_drawn_without_a_terminal(capsys):
    Bar().draw(TALLY)

    assert capsys.readouterr() == ("", "")
