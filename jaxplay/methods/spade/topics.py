"""What the designer's briefs are drawn from: skills, ideas for games, and kinds of back end."""

GAME_SKILLS = {
    "Mathematical Reasoning": "working with quantities, equations and number facts over several steps",
    "Logical Deduction": "ruling possibilities in or out from clues and constraints",
    "Spatial Reasoning": "keeping track of positions, directions and shapes as they change",
    "Pattern Recognition": "finding the rule behind examples and carrying it to new ones",
    "Optimization": "spending scarce resources to reach the best outcome",
    "Causal Inference": "running experiments to learn what causes what",
}
TOOL_SKILLS = {
    "API Orchestration": "chaining several calls that each change the state",
    "Data Retrieval": "looking something up, and then acting on what was found",
    "State Modification": "making writes that each depend on the one before",
    "Error Recovery": "reading an error, and finding another way",
    "Tool Selection": "choosing the right tool among similar ones",
    "Multi-Step Workflows": "carrying a task through its stages in the right order",
}

IDEAS = {
    "Mathematical Reasoning": (
        "reach a target number with a dwindling set of operations",
        "pour between jugs to measure out exact amounts",
        "trade coins at changing rates to settle a debt exactly",
        "set gears so that several dials line up",
        "take stones from heaps against an opponent",
    ),
    "Logical Deduction": (
        "question witnesses, some of whom always lie",
        "find the odd coin in a few weighings",
        "seat guests from clues that must be bought",
        "clear a field from counts of neighbouring traps",
        "trace a faulty gate in a circuit with few tests",
    ),
    "Spatial Reasoning": (
        "push crates onto marks without blocking the way",
        "turn mirrors to lead a beam through every target",
        "roll a die across a grid so that it arrives the right way up",
        "map a dark cave from echoes",
        "fit pieces into a hold as they arrive",
    ),
    "Pattern Recognition": (
        "cross a hall whose guards walk in cycles",
        "sort cards by a rule that is never stated",
        "beat an opponent who follows a fixed habit",
        "steer a cellular automaton whose rule is hidden",
        "work out a machine's grammar to make it print a word",
    ),
    "Optimization": (
        "plan deliveries on too little fuel",
        "schedule jobs on machines before their deadlines",
        "lay cable to join towns within a budget",
        "stock a shop through changing demand",
        "choose what to build first to finish a colony in time",
    ),
    "Causal Inference": (
        "learn which levers drive which gates, then open them all",
        "find the cause of a crop blight from a few trial plots",
        "tune a reactor whose controls act after a delay",
        "tell a cure from a coincidence with few patients",
        "find the broken service in a network by restarting others",
    ),
}

DOMAINS = (
    *("retail orders", "travel booking", "a telecom provider", "banking", "a calendar", "a file system"),
    *("a shopping cart", "support tickets", "a smart home", "a task tracker"),
)
VARIANTS = {  # With their odds.
    "Each instruction states all that it needs.": 3,
    "What some instructions must write depends on what a read finds.": 2,
    "At least one instruction needs a value that only a look-up reveals.": 1,
    "One request is out of scope, and is settled by calling a tool `decline_request(reason)`.": 1,
}
