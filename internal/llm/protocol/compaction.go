package protocol

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dizgin/dizgin/internal/money"
)

// Compaction is the endpoint of Responses that has a model shorten a history. It takes no output cap.
var Compaction Protocol = &compactionProtocol{responsesProtocol{openAIBase{base{Traits{
	API: openAI, path: "/responses/compact", history: "input", system: "instructions", KeepsAnswers: true,
}}}}}

type compactionProtocol struct{ responsesProtocol }

// leastSummary is the room that a budget must have for a compaction's answer, since no cap can hold it to less.
const leastSummary = 8192

func (p *compactionProtocol) finishRequest(r *Request) error {
	r.LeastOutput = leastSummary
	return p.responsesProtocol.finishRequest(r)
}

// teller is nil, since the calls in a compaction are those of the history.
func (*compactionProtocol) teller() teller { return nil }

func (*compactionProtocol) newReader(a *Answer) reader {
	return &compactionReader{responsesReader{Answer: a}}
}

type compactionReader struct{ responsesReader }

// readBody leaves out the items of the history that the answer keeps beside the compaction. They are not new.
func (a *compactionReader) readBody(response gjson.Result) {
	a.responsesReader.readBody(response)
	kept := func(p *part) bool {
		head := headOf(gjson.Parse(p.raw))
		return !head.isCompaction()
	}
	if compactions := slices.DeleteFunc(slices.Clone(a.parts), kept); len(compactions) > 0 {
		a.parts, a.named, a.searches, a.run = compactions, nil, money.Tokens{}, nil
	}
}
