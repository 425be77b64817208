package textcall

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"

	"github.com/dizgin/dizgin/internal/llm/chat"
)

var (
	// reportOpening is a label or a tag that announces what a program gave.
	reportOpening = regexp.MustCompile(`(?i)^\W{0,4}(?:[^\]\n]{1,200}\] |(?:\w+[ _]){0,2}?)(?:observation|output|results?|response|stdout|stderr|` +
		`(?:exit|return|status)[ _]?code|exit status|exited with code|error|traceback|call id|execution logs)\b(?: of [^\n:]{1,60})?(?: ?[:=>\]\n(]| -?\d)`)
	// bareLabel is a short first line that ends in a colon, in any language. A person's opens a list.
	bareLabel = regexp.MustCompile(`^[^\s:：]{1,30}(?: [^\s:：]{1,30}){0,2} ?[:：] *\n[^-*]`)
	// personsPart is where Cline and its like, and smolagents, put a person's words in a report.
	personsPart = regexp.MustCompile(`(?s)<(?:feedback|answer|user_message|user_query|task)>(.*?)</|\nNew task:\n(.*)`)
)

// reportHead is how much of a message shows whether it is a report.
const reportHead = 400

// isAnsweredBy reports whether the message after the calls holds their result.
func (w written) isAnsweredBy(m chat.Message) bool {
	if m.Role != chat.User {
		return false
	}
	text := strings.TrimSpace(m.Text)
	head := text[:min(len(text), reportHead)]
	if w.sure || reportOpening.MatchString(head) {
		return true
	}
	return w.last && !endsInQuestion(text) && (bareLabel.MatchString(head) || !isProse(head))
}

func endsInQuestion(text string) bool {
	label, _, _ := strings.Cut(text[strings.LastIndexByte(text, '\n')+1:], ":")
	return strings.HasSuffix(text, "?") || strings.HasSuffix(text, "？") || label == "Question" || label == "Query" || label == "User"
}

// isProse reports whether a third or more of a text's words are plain ones. A person may also write one number.
func isProse(text string) bool {
	words, plain := strings.Fields(text), 0
	for _, word := range words {
		word = strings.TrimFunc(word, func(r rune) bool { return strings.ContainsRune(".,!?'", r) })
		if !strings.ContainsFunc(word, func(r rune) bool { return r <= unicode.MaxASCII && !unicode.IsLetter(r) && r != '\'' }) {
			plain++
		}
	}
	return strings.HasPrefix(text, "<") || len(words) < 3 && !strings.ContainsAny(text, "\n{[") || 3*plain >= len(words)
}

// splitReport returns a report as a result, followed by any words of a person that it carries.
func splitReport(m chat.Message) []chat.Message {
	result := chat.Message{Role: chat.Tool, Text: strings.TrimSpace(strings.TrimPrefix(m.Text, observation))}
	if m.Name == "" && mayHoldPerson(m.Text) {
		if parts := personsPart.FindStringSubmatch(m.Text); parts != nil {
			return []chat.Message{result, {Role: chat.User, Text: strings.TrimSpace(parts[1] + parts[2])}}
		}
	}
	return []chat.Message{result}
}

// mayHoldPerson spares most reports the slower search.
func mayHoldPerson(text string) bool {
	for _, sign := range [...]string{"<feedback>", "<answer>", "<user_", "<task>", "\nNew task:\n"} {
		if strings.Contains(text, sign) {
			return true
		}
	}
	return false
}

// bareCall opens an answer that is a command and nothing else, so that whatever follows is its output.
var bareCall = regexp.MustCompile("^(?:```(?:bash|sh|shell)\n|\\{\\s*\"(?:tool|tool_name|action|command)\")")

// reportIntro is a first line that announces a program's output.
var reportIntro = regexp.MustCompile(`(?i)^[^\n]{0,80}\b(?:output|results?|errors?|failed|traceback)\b[^\n]{0,40}: *\n`)

// ReportLabel gives the opening by which a user-role message may announce a program's output: a known one or, after an answer
// that ends as a call does, any few words before a colon. sure is set for one that no person would write.
func ReportLabel(answer, text string) (label string, sure bool) {
	const longest = 32
	head := text[:min(len(text), reportHead)]
	switch {
	case strings.HasSuffix(text, "?") || strings.HasSuffix(text, "？") || mayHoldPerson(text):
		return "", false
	case bareCall.MatchString(answer[:min(len(answer), longest)]):
		return "a call", false
	case !strings.ContainsAny(head, ":：=>]"):
		return "", false
	}
	if label = cmp.Or(reportOpening.FindString(head), reportIntro.FindString(head)); label != "" {
		label = strings.ToLower(label)
		return label, strings.Contains(label, "observation") || strings.Contains(label, "tool") || strings.Contains(label, "stdout")
	}
	end := strings.IndexAny(head, ":：\n")
	if end > 0 && end < longest && head[end] != '\n' && strings.TrimRight(answer, ")]}`") != answer {
		return head[:end], false
	}
	return "", false
}
