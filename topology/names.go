package topology

import (
	"cmp"
	"strconv"
	"strings"
)

// TierName returns the name of a tier: "tier-0" for the leaves, and so on
// outward.
func TierName(tier int) string { return "tier-" + strconv.Itoa(tier) }

// ParseTier is the inverse of [TierName].
func ParseTier(name string) (tier int, ok bool) {
	tier, err := strconv.Atoi(strings.TrimPrefix(name, "tier-"))
	if err != nil || tier < 0 || TierName(tier) != name {
		return 0, false
	}
	return tier, true
}

// CompareNames orders names as people do, with runs of digits compared as
// numbers: r2 comes before r10. It returns 0 only for equal strings.
func CompareNames(a, b string) int {
	if a == b {
		return 0
	}
	i, j := 0, 0
	for i < len(a) && j < len(b) {
		if !isDigit(a[i]) || !isDigit(b[j]) {
			if a[i] != b[j] {
				return cmp.Compare(a[i], b[j])
			}
			i, j = i+1, j+1
			continue
		}
		var x, y string
		x, i = number(a, i)
		y, j = number(b, j)
		if len(x) != len(y) {
			return cmp.Compare(len(x), len(y))
		}
		if x != y {
			return strings.Compare(x, y)
		}
	}
	return cmp.Or(cmp.Compare(len(a)-i, len(b)-j), strings.Compare(a, b))
}

// number returns the digits at s[i:] without leading zeros, and where they end.
func number(s string, i int) (digits string, end int) {
	for i < len(s) && s[i] == '0' {
		i++
	}
	for end = i; end < len(s) && isDigit(s[end]); {
		end++
	}
	return s[i:end], end
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
