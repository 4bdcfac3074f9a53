"""Size limits. Input past one of them is refused, never cut."""

MAX_STATE_TOKENS = 8_192
MAX_QUESTION_TOKENS = 1_024  # the instructions plus the longest option
MAX_ROW_TOKENS = 8_192  # in place of those two, for a decoder: the state plus one question
MAX_ALL_QUESTION_TOKENS = 32_768
MAX_CHARACTERS = 1_000_000  # of a state, or of all questions; checked before tokenising
MAX_QUESTIONS = 1_024
MAX_OPTIONS = 255
MAX_NESTING = 32
MAX_BODY_BYTES = 8 * 1024 * 1024  # before and after decompression

DECIMALS = 4  # of a probability in an answer
