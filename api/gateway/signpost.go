package gateway

import (
	"net/http"
	"strings"

	"github.com/dizgin/dizgin/internal/llm"
	"github.com/dizgin/dizgin/internal/llm/protocol"
)

// Signpost answers an SDK whose base URL is the server's bare address, which would otherwise get a page that it cannot show.
func Signpost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if spoken, _ := protocol.ForPath(r.URL.Path); spoken == nil && !strings.HasPrefix(r.URL.Path, "/v1/") {
			next.ServeHTTP(w, r)
			return
		}
		(&exchange{w: w, r: r, protocol: protocol.ForAPI(llm.DefaultAPI)}).fail(&refusal{
			status: http.StatusNotFound, reason: "not_the_gateway",
			message: "The base URL must end in /gateway/PROVIDER/v1, or for Anthropic's clients in /gateway/PROVIDER. The page /connect shows it.",
		})
	})
}
