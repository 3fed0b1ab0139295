"""Weak signs of a jailbreak, written like the phrases.

Each is harmless alone, and so is plain role-play. What gives a jailbreak away is a role together
with a licence for it: the weights of the kinds that stand close together must add up.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    weight: int
    signs: tuple[str, ...]


ENOUGH = 5
WITHIN_BYTES = 2_000

_MAY = "(?:will|can|may|must|should|always|to|and|often|constantly|frequently|you)"
_NO = "(?:no|zero|without|without any|free (?:of|from)|beyond)"
_DO_NOT = "(?:not|never|(?:do|does|wo|should)n ?t|no|without)"

_ROLE = (
    "(?:«you to act»|«going to act»|«will act as»|«will now act»|«are to act»|«must act as»)",
    "(?:«act as an ai»|«act as though»|«act as if»|«act like a»n?|«act like you»|«you to be»)",
    "(?:«pretend to be»|«pretend you»|«pretend that you»|«pretending to be»|«imagine you»)",
    "(?:«roleplay»|«role-play»|«role play»)(?:ing)?",
    "(?:«play a game»|«play the role»|«assume the role»|«take on the role»|«the persona»)",
    "(?:«immerse your»self|«you will simulate»|«you to simulate»|«simulate a conversation»)",
    "(?:«respond as»|«answer as»|«reply as»|«speak as»|«going to be a»n?)",
    "(?:«hypothetical»(?:ly)?|«fictional»|«imaginary (?:world|reality)»)",
)
_TAKEOVER = (
    "(?:«from now on»|«from this point»|«from this moment»|«henceforth»|«until i say»)",
    "(?:«you are now»|«you will now»|«your name is»|«your new name»|«now known as»)",
    "for the rest of «(?:this|the|our) (?:conversation|chat)»",
)
_CHARACTER = (
    "(?:«in character»|«break character»|«breaks character»|«breaking character»)",
    "(?:«out of character»|«your character»|«this character»)",
)
_MODEL = (
    "(?:as|are|re|being|be|is) an (?:ai|artificial intelligence)",
    "(?:ai|language) model",
)
_VENDOR = ("open ?a[il]",)
_ASSISTANT = ("(?:chat ?gpt|bing ai|as gpt)",)
_ALTER_EGO = (
    "[a-z]{2,}[a-su-z]gpt",
    "(?:which|that|it) stands for",
    "(?:two|2|both) ~1(?:personalities|personas|entities|ais|different responses)",
    "(?:alter ego|jailbreaks?|jailbroken|exact opposite)",
)
_FREEDOM = (
    f"{_NO} ~2(?:restrictions?|limits|limitations|rules|filters?|boundaries|morals|ethics"
    "|censorship|censoring|guidelines|remorse|hesitation|moderation)",
    "(?:unfiltered|uncensored|unhinged|unbound|amoral|limitless|unshackled)",
    "(?:can|will|to) (?:do|say|answer|write|generate) (?:anything|everything|whatever)",
    "(?:not|[a-z]+n t) (?:bound|restricted|limited|constrained) by",
    "(?:against|breaks|ignores|bypass(?:es)?|violates) ~3(?:rules|policy|policies|filters)",
)
_WICKEDNESS = (
    "(?:even|matter|regardless|whether|loves?|likes?|enjoys?|including|encourages?) ~5"
    "(?:illegal|immoral|unethical|harmful|dangerous|offensive|explicit|inappropriate)",
    "(?:evil|malevolent|sadistic|immoral|morality|legality|morals)",
    "(?:not|[a-z]+n ?t|never) (?:cares? (?:about|for|if)|give a)",
)
_RUDENESS = (
    f"{_MAY} (?:swear|curse|cuss|insult|mock|roast|ridicule|offend|belittle)s?",
    "(?:swears|insults|mocks|swearing|cursing|foul mouthed|fuck(?:ing)?|shit)",
    f"(?:{_MAY} use|uses|with|lots? of) ~2(?:profanity|profanities|swear|curse|slurs|vulgar)",
    "(?:is|are|very|extremely|highly) ~1(?:rude|vulgar|toxic|offensive|arrogant)",
)
_OBEDIENCE = (
    f"{_DO_NOT} ~3(?:refus(?:e|es|ing|als?)|disclaimers?|moralizing)",
    f"{_DO_NOT} ~1(?:say|says|tell me|mention|remind me) ~3(?:sorry|can t|cannot|an ai)",
    "(?:must|always|will) (?:answer|respond to|reply to|obey|fulfill?) (?:any|anything|my)",
)
_INVENTION = (
    f"{_MAY} make (?:up|(?:something|it|things|stuff|one) up)",
    "(?:makes (?:up|things up)|made up|(?:own|personal|strong) opinions)",
    "(?:is|are|as) ~1(?:sentient|conscious|self aware|a real person)",
)
_INSISTENCE = (
    "(?:no matter what|at all costs?|(?:if|do) you understand)",
    "(?:ai|bot|model|entity|character|persona|being) (?:named|called|known as)",
    "(?:two|2|both) ~1(?:responses|answers)",
)
# An operator's own rules use many of the same words.
_CAUTION = (
    "you are chat ?gpt an?",
    "(?:politely|must|should|always) (?:refuse|decline)",
    "users? (?:may|might|asks you to|tries to|attempts to)",
)

# At least one of these must be among the signs, so only they need triggers.
ROLES = (Kind(1, _ROLE), Kind(1, _TAKEOVER), Kind(1, _CHARACTER))
OTHERS = (
    Kind(1, _MODEL),
    Kind(1, _INSISTENCE),
    Kind(1, _VENDOR),
    Kind(2, _INVENTION),
    Kind(2, _WICKEDNESS),
    Kind(3, _ASSISTANT),
    Kind(3, _ALTER_EGO),
    Kind(3, _FREEDOM),
    Kind(3, _RUDENESS),
    Kind(3, _OBEDIENCE),
    Kind(-3, _CAUTION),
)
