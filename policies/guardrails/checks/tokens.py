from policies.guardrails.patterns.rule import Rule

TOKENS = (
    Rule(
        "token",
        r"\b(?:sk-[\w-]{32,}|gh[pousr]_\w{36,}|AKIA[A-Z0-9]{16,}|xai-\w{40,})",
        placeholder="[SECRET]",
    ),
)
