"""One account for all of a user's repositories."""

import datetime

from agentd.protocol import Usage
from agentd.store.spending import Spending


def test_the_day_is_summed_across_repositories(tmp_path):
    one, two = (Spending(tmp_path, tmp_path / name) for name in ("one", "two"))
    assert two.today_usd() == 0

    one.record("sonnet", Usage(requests=1, cost_usd=1), background=True)
    one.record("sonnet", Usage(requests=1, cost_usd=2), background=False)
    two.record("opus", Usage(requests=1, cost_usd=4), background=False)

    assert (two.today_usd(), two.today_usd(only_background=True)) == (7, 1)
    assert one.by_model(1, everywhere=False) == {"sonnet": Usage(requests=2, cost_usd=3)}


def test_a_line_that_a_power_cut_tore_costs_no_other(tmp_path):
    Spending(tmp_path, tmp_path).record("sonnet", Usage(cost_usd=1), background=False)
    [file] = tmp_path.glob("spending/*/*")
    file.write_bytes(file.read_bytes() + file.read_bytes()[:30] + bytes(100))
    (tmp_path / "spending.db").write_text("not a database" * 100)

    spending = Spending(tmp_path, tmp_path)
    spending.record("sonnet", Usage(cost_usd=2), background=False)

    assert spending.today_usd() == 3


def test_a_line_that_another_daemon_is_still_writing_counts_once_it_is_whole(tmp_path):
    Spending(tmp_path, tmp_path / "one").record("sonnet", Usage(cost_usd=1), background=False)
    [file], reader = tmp_path.glob("spending/*/*"), Spending(tmp_path, tmp_path / "two")
    line = file.read_bytes()

    file.write_bytes(line + line[:30])
    assert reader.today_usd() == 1
    file.write_bytes(line + line)
    assert reader.today_usd() == 2


def test_days_are_kept_for_400_days(tmp_path):
    days = [str(datetime.date.today() - datetime.timedelta(days=ago)) for ago in (402, 398, 0)]
    for day in days[:2]:
        (tmp_path / "spending" / day).mkdir(parents=True)

    Spending(tmp_path, tmp_path).record("sonnet", Usage(cost_usd=1), background=False)

    assert sorted(folder.name for folder in tmp_path.glob("spending/*")) == days[1:]
