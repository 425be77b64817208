package stored_test

import (
	"cmp"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dizgin/dizgin/internal/format/stored"
)

// Databases hold these bytes and their digests, so neither a new library nor a new Go may change them.
func TestTheBytesOfAwkwardValuesNeverChange(t *testing.T) {
	type fields struct {
		Wait    time.Duration `json:"wait"`
		Hashes  []byte        `json:"hashes"`
		Nil     []int         `json:"nil"`
		Empty   []int         `json:"empty"`
		Zero    int           `json:"zero,omitempty"`
		Pointer *bool         `json:"pointer,omitempty"`
	}
	for _, c := range []struct {
		value           any
		payload, record string
	}{
		{"<a>&", `"<a>&"`, `"\u003ca\u003e\u0026"`},
		{value: "\u2028\u2029é😀", payload: `"\u2028\u2029é😀"`},
		{value: "\x00\b\f\n\t\x1f\"\\/\x7f", payload: `"\u0000\b\f\n\t\u001f\"\\/` + "\x7f\""},
		{value: "a\xff\xe2\x80b\ufffd", payload: `"a\ufffd\ufffd\ufffdb` + "\ufffd\""},
		{value: []float64{1e-6, 1e-7, 0.1, 1e20, 1e21}, payload: `[0.000001,1e-7,0.1,100000000000000000000,1e+21]`},
		{value: map[string]int{"b": 1, "a b": 2, "a": 3, "B": 4, "é": 5}, payload: `{"B":4,"a":3,"a b":2,"b":1,"é":5}`},
		{
			value:   fields{Wait: time.Second, Hashes: []byte{0xff, 0}, Empty: []int{}, Pointer: new(false)},
			payload: `{"wait":1000000000,"hashes":"/wA=","nil":null,"empty":[],"pointer":false}`,
		},
		{
			map[string]json.RawMessage{"none": nil, "raw": []byte(`{ "z": [1.0, 1E400], "a": "<\u00e9" }`)},
			`{"none":null,"raw":{"z":[1.0,1E400],"a":"<\u00e9"}}`,
			`{"none":null,"raw":{"z":[1.0,1E400],"a":"\u003c\u00e9"}}`,
		},
	} {
		require.Equal(t, c.payload, string(stored.MustPayload(c.value)))
		record, err := stored.Encode(c.value)
		require.NoError(t, err)
		require.Equal(t, cmp.Or(c.record, c.payload), string(record))
	}
}

func TestWhatWasWrittenIsReadBack(t *testing.T) {
	type fields struct {
		Wait   time.Duration
		Hashes []byte
		Text   string
		Raw    map[string]json.RawMessage
	}
	written := fields{
		Wait: time.Second, Hashes: []byte{0xff, 0}, Text: "<\u2028\x00",
		Raw: map[string]json.RawMessage{"null": []byte("null"), "odd": []byte("{\"a\":1E400,\"a\":\"\xff\"}")},
	}
	var read fields
	require.NoError(t, stored.Decode(stored.MustPayload(written), &read))
	require.Equal(t, written, read)
}

func TestRawJSONThatIsNotValidIsAnError(t *testing.T) {
	_, err := stored.Payload(json.RawMessage(`{"cut":`))
	require.Error(t, err)
}
