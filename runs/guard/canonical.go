package guard

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns the form in which two JSON texts are exactly the same value: keys sorted, no
// spaces, one spelling of each string, and every number's digits kept. It refuses duplicate keys,
// since a tool and a reviewer might each read a different one.
func Canonical(json []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(json))
	if err := value.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return value, nil
}
