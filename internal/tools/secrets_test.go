package tools

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACredentialIsStruckOutHoweverItIsEscaped(t *testing.T) {
	var known secrets
	known.add("q7Zk+Vd3/tok&n é==")
	for _, echo := range []string{
		`q7Zk+Vd3/tok&n é==`, `q7Zk\u002BVd3/tok\u0026n \u00E9\u003d\u003d`, `q7Zk+Vd3\\\/tok&n \\u00e9==`, `q7Zk%2BVd3/tok%26n%20%C3%A9%3D%3D`,
		`q7Zk%252bVd3%252ftok%2526n+%25c3%25a9==`, `q7Zk&#43;Vd3&#x2F;tok&amp;n &#233;==`, `q7Zk+Vd3/tok\u0026amp;n é==`,
	} {
		require.Equal(t, `{"auth":"[redacted]"}`, string(known.scrub([]byte(`{"auth":"`+echo+`"}`))), echo)
	}
	require.Equal(t, "q7Zk-Vd3/tok&n é==", string(known.scrub([]byte("q7Zk-Vd3/tok&n é=="))))
}
