"""The functions that stopgo computes. None of them reads a file, the network, the clock or a random number."""

VALUE = "v"
RANGE = "r"  # A value or a range
ARRAY = "a"  # A range, or arithmetic and comparisons on ranges
DATE = "d"  # A date, which may be written as text
NUMBER = "n"  # A number that the function cuts or prints, so that rounding noise would show

# Each function has a letter for the kind of each argument. The letters repeat if there are more arguments.
_BY_ARGUMENTS = {
    "v": "ABS CHAR CHOOSE DATE DATEVALUE EXACT FALSE FIND HOUR IF IFERROR IFNA IFS ISBLANK ISERR ISERROR ISNA ISNUMBER "
    "ISTEXT LEFT LEN LOWER MID MINUTE N NA NOT PMT POWER PROPER REPLACE RIGHT ROW SEARCH SQRT SUBSTITUTE SWITCH TIME "
    "TRIM TRUE UPPER VALUE",
    "n": "CEILING CONCATENATE FLOOR INT MOD MROUND ROUND ROUNDDOWN ROUNDUP SIGN TEXT TRUNC",
    "r": "AND AVERAGE CONCAT COUNT COUNTA COUNTBLANK MAX MEDIAN MIN OR PRODUCT ROWS SUM XOR",
    "a": "SUMPRODUCT",
    "d": "DAY DAYS MONTH YEAR",
    "dv": "EDATE EOMONTH WEEKDAY",
    "ddv": "DATEDIF YEARFRAC",
    "ddr": "NETWORKDAYS",
    "dvr": "WORKDAY",
    "rn": "COUNTIF COUNTIFS LARGE SMALL",
    "rnr": "AVERAGEIF SUMIF",
    "r" + "rn" * 127: "AVERAGEIFS MAXIFS MINIFS SUMIFS",
    "rvv": "INDEX",
    "nrvv": "HLOOKUP MATCH VLOOKUP",
    "nrrvvv": "LOOKUP XLOOKUP",
    "v" + "r" * 254: "SUBTOTAL",
    "vv" + "r" * 252: "TEXTJOIN",
}
ARGUMENTS = {name: kinds for kinds, names in _BY_ARGUMENTS.items() for name in names.split()}
VOLATILE = frozenset({"TODAY", "NOW", "RAND", "RANDBETWEEN", "RANDARRAY"})
# A spreadsheet stretches the second range of these to the size of the first, and so reads cells that are not named.
STRETCHING = frozenset({"AVERAGEIF", "SUMIF"})
