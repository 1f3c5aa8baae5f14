package webapi

import "fmt"

// maxPages stops an API that hands out new tokens for ever.
const maxPages = 100_000

// Pages calls fetch with an empty token and then with each token it returns,
// until that is empty. Only the token ends a listing, never an empty page. A
// token that comes twice is an error: the listing would loop or miss rows.
func Pages(fetch func(token string) (next string, err error)) error {
	seen := map[string]bool{}
	for page, token := 1, ""; page <= maxPages; page++ {
		next, err := fetch(token)
		switch {
		case err != nil && page > 1:
			return fmt.Errorf("page %d: %w", page, err)
		case err != nil || next == "":
			return err
		case seen[next]:
			return fmt.Errorf("page %d: the API repeated a page token", page)
		}
		seen[next], token = true, next
	}
	return fmt.Errorf("the listing goes on past %d pages", maxPages)
}
