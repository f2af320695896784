"""The findings that reviews have stored: where their code is, and how they are listed and dismissed."""
