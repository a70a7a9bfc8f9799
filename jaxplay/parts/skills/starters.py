"""The cards that a primed bank starts with. A language model wrote them; they are not the paper's."""

from jaxplay.parts.skills.cards import Card, Meta

# Category, description, triggers, what to avoid, how to tell, query templates. Lists are split at "|".
_STARTERS = (
    (
        "bridge",
        "The question reaches its subject through a description. Name that subject first, then ask about it.",
        "the director of|the author of|whose|the company that",
        "putting the whole question into one query",
        "One clause describes something that another clause asks about.",
        "{described thing}|{name found} {property asked}",
    ),
    (
        "bridge",
        "A middle step looks like an answer. Check that the last hop has been made.",
        "of the ... of|in which ... was the",
        "answering with the entity that only links the hops",
        "The answer must be of the kind that the question word asks for.",
        "{middle entity} {last relation}",
    ),
    (
        "bridge",
        "Of several clues, start from the one that the fewest things satisfy.",
        "who also|that was both|known for",
        "starting from a broad clue such as a nationality",
        "A rare name, title or number narrows a search most.",
        "{rarest clue}|{candidate} {second clue}",
    ),
    (
        "bridge",
        "A relation has a direction. Keep track of who is what to whom.",
        "father of|successor|parent company|named after",
        "swapping the two sides of a relation",
        "Restate the passage's sentence with both names in it.",
        "{entity} {relation}|{entity} {inverse relation}",
    ),
    (
        "comparison",
        "To compare two things, find the same property of each in a search of its own.",
        "which is older|who has more|first, ... or",
        "deciding after finding only one of the two values",
        "Both values must be in the same unit.",
        "{first entity} {property}|{second entity} {property}",
    ),
    (
        "comparison",
        "To see what two things share, list the facts of each and take the overlap.",
        "both|in common|the same",
        "searching for the two names together",
        "One passage seldom covers both.",
        "{first entity} {kind of fact}|{second entity} {kind of fact}",
    ),
    (
        "temporal",
        "An office or title has had many holders. Fix the date before naming one.",
        "at the time|during|when ... happened",
        "naming the present or the best-known holder",
        "The holder's term must include the date.",
        "{event} date|{office} in {year}",
    ),
    (
        "temporal",
        "One thing has several dates, such as announcement, opening and release. Match the verb of the question.",
        "when was|in what year|founded|released",
        "taking the first year in the passage",
        "The right date stands beside the same verb, or a synonym.",
        "{entity} {verb} year",
    ),
    (
        "numeric",
        "A figure depends on its unit, its year and what it counts.",
        "how many|population|length|capacity",
        "mixing a part with the whole|dropping the unit",
        "Read the words on both sides of the number.",
        "{entity} {quantity} {year}",
    ),
    (
        "numeric",
        "A span or a difference is seldom stated. Find both ends and work it out.",
        "how long|how old|how many years after",
        "searching for the finished result",
        "The question names two events or two amounts.",
        "{first event} year|{second event} year",
    ),
    (
        "namesake",
        "Several people or places bear one name. Add what sets this one apart.",
        "a common name|junior|the elder|a town in",
        "trusting the most famous bearer",
        "Occupation, period and country must all fit the question.",
        "{name} {occupation}|{name} {region}",
    ),
    (
        "namesake",
        "A book, its film and a remake often share a title. Name the medium.",
        "film|novel|album|series|song",
        "taking the cast or the date of another version",
        "A passage's first sentence gives the medium and the year.",
        "{title} {year} {medium}",
    ),
    (
        "alias",
        "The corpus may know a thing under an earlier name, a birth name or a pen name.",
        "also known as|formerly|stage name|nickname",
        "concluding that the corpus has nothing",
        "The passage should link the two names.",
        "{name} also known as|{other name} {property asked}",
    ),
    (
        "reformulation",
        "When a query finds nothing of use, change its words and not only their order.",
        "results are off topic|the same passages return",
        "repeating a query",
        "Use the words that an encyclopedia would use.",
        "{entity} {synonym of the relation}|{entity}",
    ),
    (
        "other",
        "Answer at the level of detail that is asked for, in as few words as will do.",
        "which city|which country|what year|full name",
        "giving a sentence|offering several candidates",
        "The noun after the question word sets the level.",
        "{place found} located in",
    ),
)


def starter_cards() -> list[Card]:
    return [
        Card(category, text, triggers.split("|"), avoid.split("|"), tell, queries.split("|"), Meta("starter"))
        for category, text, triggers, avoid, tell, queries in _STARTERS
    ]
