"""A project with twelve findings on three branches, each of which has a suggestion."""

from tests.support.project import reviewer_that_knows

# For each branch and file: the function, its wrong line, the right one, the severity, the title and the explanation.
_DEFECTS = {
    ("checkout", "pricing.py"): [
        ("total(prices, discount)", "sum(prices) + discount", "sum(prices) - discount", "high",
         "The discount is added to the total", "With prices [10] and a discount of 2, total() returns 12, not 8."),
        ("tax(amount, percent)", "amount * percent", "amount * percent / 100", "high",
         "The tax is 100 times too large", "tax(50, 20) returns 1000 instead of 10."),
        ("cents(amount)", "int(amount * 100)", "round(amount * 100)", "medium",
         "Cents are cut off, not rounded", "cents(19.99) returns 1998."),
        ("label(amount)", "f'${amount}'", "f'${amount:.2f}'", "low",
         "A price loses its last zero", "label(2.5) returns $2.5."),
    ],
    ("login", "accounts.py"): [
        ("may_enter(user)", "user.active or user.banned", "user.active and not user.banned", "critical",
         "Banned users can log in", "A banned user passes the test."),
        ("is_expired(token, now)", "token.expires > now", "token.expires <= now", "high",
         "Expired tokens are accepted", "The comparison is reversed."),
        ("canonical(email)", "email.strip()", "email.strip().lower()", "medium",
         "One address makes two accounts", "A@example.com and a@example.com differ."),
        ("initial(name)", "name[0]", "name[:1]", "low", "An empty name raises", "initial('') raises IndexError."),
    ],
    ("search", "results.py"): [
        ("page(rows, number)", "rows[number * 20 : 20]", "rows[number * 20 :][:20]", "high",
         "Later pages are empty", "page(rows, 1) is rows[20:20]."),
        ("pages(count)", "count // 20", "(count + 19) // 20", "medium", "The last page is lost", "pages(21) is 1."),
        ("best(hits)", "min(hits, key=len)", "max(hits, key=len)", "medium",
         "The worst hit is chosen", "The shortest match wins."),
        ("words(query)", "query.split(' ')", "query.split()", "low",
         "Two spaces make an empty word", "An empty word matches every row."),
    ],
}  # fmt: skip


def make_backlog(project, model):
    """Commit and review each branch, and end on the first."""
    for (branch, path), defects in _DEFECTS.items():
        bugs = [
            {"path": path, "line": 4 * number + 2, "quote": f"return {wrong}", "suggestion": f"    return {right}"}
            | {"severity": severity, "title": title, "explanation": explanation}
            for number, (_, wrong, right, severity, title, explanation) in enumerate(defects)
        ]
        model.respond(reviewer_that_knows(*bugs))
        project.git("switch", "--quiet", "--create", branch, "main")
        code = "\n\n".join(f"def {signature}:\n    return {wrong}\n" for signature, wrong, *_ in defects)
        project.commit({path: code}, f"Add {path}")
        project.json("review", "--depth", "quick", exit_code=1)
    project.git("switch", "--quiet", "checkout")
