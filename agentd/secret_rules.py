"""What secrets look like: the vendors' token formats, and how to tell a real value from a stand-in."""

import re
from functools import cache
from importlib import import_module
from typing import NamedTuple

_DOTTED = r"[\w-]+(?:\.[\w-]+){1,4}"


class Vendor(NamedTuple):
    kind: str
    hint: str  # how the token starts, as a regex without groups
    plugin: str = ""  # the detect-secrets class that knows the format; without one, the hint is the format
    extent: str = r"[\w-]+"  # the whole token; if there is a group, only that part is secret
    certain: bool = True


VENDORS = (
    Vendor("AWS access key", r"AKIA[A-Z0-9]{16}(?![A-Za-z0-9])", "aws.AWSKeyDetector"),
    Vendor("AWS access key", r"A(?:SIA|BIA|CCA|3T[A-Z0-9])(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b", "aws.AWSKeyDetector"),
    Vendor("Anthropic API key", r"sk-ant-[a-z]{2,8}\d\d-[\w-]{20}"),
    Vendor("Artifactory token", r"AKCp[A-Za-z0-9]{40}", "artifactory.ArtifactoryDetector"),
    Vendor(
        "Azure storage key",
        r"AccountKey=[A-Za-z0-9+/]{80}",
        "azure_storage_key.AzureStorageKeyDetector",
        r"AccountKey=([\w+/=]+)",
    ),
    Vendor(
        "Discord bot token",
        r"[MNO][DTjz][A-Za-z0-9]{22,24}\.[\w-]{6}\.(?=[\w-]{0,37}\d)",
        "discord.DiscordBotTokenDetector",
        _DOTTED,
    ),
    Vendor("GitHub token", r"gh[pousr]_[A-Za-z0-9]{30}", "github_token.GitHubTokenDetector"),
    Vendor("GitHub token", r"github_pat_[A-Za-z0-9]{22}\w{20}"),
    Vendor(
        "GitLab token",
        r"gl(?:pat|dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-[\w-]{20}",
        "gitlab_token.GitLabTokenDetector",
        r"[\w-]+(?:(?:\.[0-9a-z]{2})?\.[0-9a-z]{9}\b)?",
    ),
    Vendor("GitLab token", r"GR1348941[\w-]{20}", "gitlab_token.GitLabTokenDetector"),
    Vendor("Google API key", r"AIza[\w-]{35}(?![\w+/=-])"),
    Vendor("Google OAuth secret", r"GOCSPX-[\w-]{28}"),
    Vendor("Hugging Face token", r"hf_[A-Za-z0-9]{34}\b"),
    Vendor("JSON Web Token", r"eyJ[\w-]{10,2000}+\.[\w-]{10}", "jwt.JwtTokenDetector", _DOTTED, certain=False),
    Vendor("Mailchimp API key", r"[0-9a-f]{32}-us\d\d?\b", "mailchimp.MailchimpDetector"),
    Vendor("npm token", r"npm_[A-Za-z0-9]{36}"),
    # Project keys come first: they may have - and _ next to the marker, which the library does not allow.
    Vendor("OpenAI API key", r"sk-(?:proj|svcacct|admin)-[\w-]{40}"),
    Vendor("OpenAI API key", r"sk-[\w-]{20,80}T3BlbkFJ", "openai.OpenAIDetector"),
    Vendor("PyPI token", r"pypi-AgE[\w-]{70}", "pypi_token.PypiTokenDetector"),
    Vendor("SendGrid API key", r"SG\.[\w-]{22}\.", "sendgrid.SendGridDetector", _DOTTED),
    Vendor("Slack token", r"xox[abposr]-\d[\w-]{20}", "slack.SlackDetector"),
    Vendor(
        "Slack webhook",
        r"https://hooks\.slack\.com/services/T\w{1,20}/B\w{1,20}/\w{20}",
        "slack.SlackDetector",
        r"https://[\w.]+/services/([\w/]+)",
    ),
    Vendor("Square OAuth secret", r"sq0csp-[\w-]{43}", "square_oauth.SquareOAuthDetector"),
    Vendor("Stripe key", r"[rs]k_live_[A-Za-z0-9]{24}", "stripe.StripeDetector"),
    Vendor("Telegram bot token", r"\d{8,10}:AA[\w-]{33}", "telegram_token.TelegramBotTokenDetector", r"\d+:[\w-]+"),
    # This is the key's id, which is of no use without its secret.
    Vendor("Twilio API key", r"SK[0-9a-f]{32}\b", "twilio.TwilioKeyDetector", certain=False),
)


def has_format(vendor: Vendor, token: str) -> bool:
    return not vendor.plugin or any(pattern.match(token) for pattern in _formats(vendor.plugin))


@cache
def _formats(plugin: str) -> tuple[re.Pattern[str], ...]:
    # The library imports `requests`, so it is loaded only for text that very likely holds a token.
    module, name = plugin.split(".")
    return tuple(getattr(import_module(f"detect_secrets.plugins.{module}"), name).denylist)


_PLACEHOLDER = re.compile(
    r"xxxx|XXXX|\*\*\*|\.\.\.|(.)\1{7}|(?<![A-Za-z])(?:your|YOUR|fake|FAKE)"
    r"|(?i:example|sample|placeholder|redacted|dummy|change[_-]?(?:me|it|this)|replace[_-]?me)"
)
# Interpolations, format strings, regexes, paths and addresses.
_TEMPLATE = re.compile(
    r"^[$%~]|^\.{0,2}/\w+[/.]|\$[({]|\$[A-Z_]{3}|\{.*\}|<.*>|%[(sdv]\W|\\|\[.*-.*\]|\(\?|://|^0x[0-9a-fA-F]{40}$"
)
_STOCK_PASSWORD = re.compile(
    r"(?:my|the|some|db|user|test|bad|wrong)?[_-]?"
    r"(?:p|pw|pwd|pass|passwd|password|secret|token|key|api[_-]?key|access[_-]?token|x-oauth-basic"
    r"|test|user|admin|root|guest|foo|bar|baz|port|.{1,3})[_-]?\d{0,4}",
    re.IGNORECASE,
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\w./:-]+")
_WORD = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{4})[a-z]{4,}", re.IGNORECASE)
_HEX = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f-]{20,}", re.IGNORECASE)


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value))


def is_stand_in(password: str) -> bool:
    """Whether this is what documentation or a template writes in place of a password."""
    return is_placeholder(password) or bool(_TEMPLATE.search(password) or _STOCK_PASSWORD.fullmatch(password))


def looks_random(value: str) -> bool:
    """Generated values switch often between cases, digits and symbols, and are not made of words.

    Entropy cannot tell: at these lengths an identifier has as many different characters as a key.
    """
    if _HEX.fullmatch(value):
        return True
    pieces = _PIECE.findall(value)
    segments = re.findall(r"[^_./:-]+", value)
    if all(len(segment) < 7 for segment in segments):
        return False
    switches = len(pieces) - len(segments)
    in_words = sum(len(piece) for piece in pieces if _WORD.fullmatch(piece))
    numbers = sum(map(str.isdigit, pieces))
    is_wordy = numbers < 4 and in_words >= len(value) * 0.45
    return switches >= max(4 if numbers else 7, len(value) / 6) and not is_wordy
