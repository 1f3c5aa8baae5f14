package topology

import (
	"cmp"
	"net/netip"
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

// canonicalNames returns, for each name, the index of the name to use for it.
func canonicalNames(names []string) []int {
	canonical := make([]int, len(names))
	plain := true
	for i, name := range names {
		canonical[i] = i
		plain = plain && !strings.Contains(name, ".") && strings.ToLower(name) == name
	}
	if plain {
		return canonical
	}
	folded := make(map[string]int, len(names))
	for i, name := range names {
		if j, ok := folded[strings.ToLower(name)]; !ok || name > names[j] { // lower case sorts last
			folded[strings.ToLower(name)] = i
		}
	}
	full := map[string][]int{}
	for name, i := range folded {
		if short := shortName(name); short != name {
			full[short] = append(full[short], i)
		}
	}
	for i, name := range names {
		if canonical[i] = folded[strings.ToLower(name)]; len(full[strings.ToLower(name)]) == 1 {
			canonical[i] = full[strings.ToLower(name)][0]
		}
	}
	return canonical
}

// shortName returns a host name without its domain.
func shortName(name string) string {
	short, _, dotted := strings.Cut(name, ".")
	if dotted {
		if _, err := netip.ParseAddr(name); err == nil {
			return name
		}
	}
	return short
}

// stem is a name without its digits: what machines of one kind have in common.
func stem(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, name)
}
