"""Size limits on input files. Lengths are in characters."""

# A spreadsheet's own limits.
MAX_CELL_LENGTH = 32_767
MAX_COLUMN_COUNT = 16_384

MAX_LINE_LENGTH = 1_000_000
MAX_RECORD_LENGTH = 4_000_000
MAX_RECORD_LINE_COUNT = 100_000
# Twice a spreadsheet's row limit: an export can end in that many empty rows.
MAX_BLANK_LINE_COUNT = 2**21
