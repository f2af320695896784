"""How a check turns a request down."""


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


class Overflow(Refusal):
    """The prompt outgrew the window, which a correct client can also meet."""


class Unsupported(Refusal):
    """The request uses a feature that the test has turned off, which a correct client can also meet."""


def only(fields, allowed, path=""):
    for name in fields:
        if name not in allowed:
            raise Refusal(f"{path}{name}: Extra inputs are not permitted")


def require(fields, names, path=""):
    for name in names:
        if name not in fields:
            raise Refusal(f"{path}{name}: Field required")
