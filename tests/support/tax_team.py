"""A scripted team for the user to steer: ann waits for permission to run make, and bob works until he is stopped."""

from tests.support.cast import agent
from tests.support.model import Hold, call, text

GOAL = "Add taxes to the cart"
ANN = "Write down the rates"
RATES = "RATE = 0.2\n"


def tax_team(cast):
    cast.part(
        GOAL,
        call("TeamCreate", team_name="taxes"),
        call("TaskCreate", subject="Write the table", description="In tax.py."),
        call("TaskCreate", subject="Check the table", description="Once it is written.", blockedBy=["1"]),
        agent(ANN, name="ann", team_name="taxes"),
        agent("Think of the refunds", name="bob", team_name="taxes"),
    )
    cast.part(
        ANN,
        call("TaskClaim"),
        call("Bash", command="make rates"),
        call("Write", file_path="tax.py", content=RATES),
        call("TaskUpdate", taskId="1", status="completed"),
        call("TaskClaim"),
        call("TaskUpdate", taskId="2", status="completed"),
    )
    cast.part("Think of the refunds", Hold(text("Still thinking.")))
