package plaintext

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type .*`)
	wrongType    = regexp.MustCompile("cannot unmarshal !!(\\w+)( `.*`)? into .*")
)

// YAMLError rewords a decoder's error so that it speaks of the file and not of
// Go's types.
func YAMLError(err error) error {
	typed, ok := errors.AsType[*yaml.TypeError](err)
	if !ok || len(typed.Errors) == 0 {
		return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	message := unknownField.ReplaceAllString(typed.Errors[0], `unknown key "$1"`)
	return errors.New(wrongType.ReplaceAllString(message, "a value of the wrong kind ($1$2)"))
}
