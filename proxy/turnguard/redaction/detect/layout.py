"""Pattern fragments for the ways that tools lay text out. Both RE2 and `re` can read them."""

# Each of these may be escaped, as in JSON inside a string.
QUOTE = r"""(?:\\*["'])"""
NEWLINE = r"(?:\r?\n|(?:\\+r)?\\+n)"
# What `cat -n`, a Read tool or `grep -n` puts before a line.
LINE_NUMBER = r"(?: *[0-9]+(?:\t|\\+t|\xe2\x86\x92|[:|-]))"
# A line break, and the next line's number, diff mark and indentation.
NEXT_LINE = rf"(?:[ \t]*{NEWLINE}{LINE_NUMBER}?[ \t+>-]*)"
# The next line of base64 that an encoder has wrapped, and the widths at which encoders do so.
WRAPPED_LINE = rf"""{NEWLINE}{LINE_NUMBER}? *+([A-Za-z0-9+/]++)=*+(?=[\r\n\\"']|$)"""
WIDTHS = (60, 64, 70, 76)
# The space between two tokens, which may be on different lines.
GAP = rf"(?:{NEXT_LINE}+|[ \t]*)"
