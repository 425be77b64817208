package web

import (
	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/problem"
	"github.com/dizgin/dizgin/runs/kernel"
)

func (s runPages) downloadJSON(v *visit) error {
	name, output, err := s.outputFile(v)
	if err != nil {
		return err
	}
	return v.download(name+".json", "application/json", output)
}

func (s runPages) downloadCSV(v *visit) error {
	name, output, err := s.outputFile(v)
	if err == nil {
		output, err = table.CSV(output)
	}
	if err != nil {
		return err
	}
	return v.download(name+".csv", "text/csv; charset=utf-8", output)
}

// outputFile names the file so that one which is not final cannot pass for it.
func (s runPages) outputFile(v *visit) (name string, output []byte, err error) {
	run, err := s.reader.Output(v.ctx, v.who, v.param("id"))
	if err == nil && len(run.Output) == 0 {
		err = problem.New(problem.NotFound, "no_output", "Run %s has no output.", run.ID)
	}
	if name = run.ID; run.Provisional {
		name += "-provisional"
	} else if run.Status != kernel.Succeeded {
		name += "-partial"
	}
	return name, run.Output, err
}
