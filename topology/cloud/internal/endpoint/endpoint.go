// Package endpoint checks the settings that decide where credentials go.
package endpoint

import (
	"fmt"
	"net/http"
	"regexp"

	"github.com/allot-sched/allot/internal/webapi"
)

var regionName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// CheckRegion refuses a region that is more than one label of a host name. SDKs
// build their address from it, and some take a dotted one for a whole domain.
func CheckRegion(region string) error {
	if region != "" && !regionName.MatchString(region) {
		return fmt.Errorf("%q is not the name of a region", region)
	}
	return nil
}

// Dial returns a client, and the checked address. An empty address, which
// leaves the choice to an SDK, stays empty.
func Dial(address, caFile string) (client *http.Client, base string, err error) {
	if address != "" {
		if base, err = webapi.BaseURL(address); err != nil {
			return nil, "", err
		}
	}
	client, err = webapi.NewClient(caFile)
	return client, base, err
}

// PageSize returns the size asked for within what an API takes, or usual.
func PageSize(asked, usual, least, most int) int {
	if asked <= 0 {
		return usual
	}
	return max(least, min(asked, most))
}
