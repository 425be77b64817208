package table_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/dizgin/dizgin/internal/format/table"
	"github.com/dizgin/dizgin/internal/problem"
)

const (
	clean = "id,name,note\n007,Işıl Çağrı,\"late, again\"\n8,İpek,\"two\nlines\"\n"
	want  = `{"records":[{"id":"007","name":"Işıl Çağrı","note":"late, again"},{"id":"8","name":"İpek","note":"two\nlines"}]}`
	body  = "007;Işıl Çağrı;late, again\n8;İpek;\"two\nlines\"\n"
)

func typed(kind string) json.RawMessage {
	return json.RawMessage(`{"properties":{"records":{"items":{"properties":{"v":{"type":` + kind + `}}}}}}`)
}

func TestFilesAsPeopleSaveThemReadLikeTheCleanOne(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("id\tname\tnote\n" + strings.ReplaceAll(body, ";", "\t"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 tabs":     utf16,
		"semicolons":      "id;name;note\n" + body,
		"sep line":        "sep=;\nid;name;note\n" + body,
		"empty rows":      "\n;;\nid;name;note\n\n;;\n" + body + ";;\n\n",
		"title":           "Withdrawals, March\nid;name;note\n" + body,
		"padded titles":   "Withdrawals;;\nExported;2027-01-02;\n;;\nid;name;note\n" + body,
		"empty columns":   ";id;name;note;;\n;007;Işıl Çağrı;late, again;;\n;8;İpek;\"two\nlines\";;\n",
		"spaces":          "id , name , note\n007 , Işıl Çağrı , \"late, again\"\n8, İpek, \"two\nlines\"",
		"repeated header": clean + "id,name,note\n",
	} {
		for _, wanted := range [][]string{nil, {"id"}} {
			got, err := table.Read("in.csv", []byte(text), nil, wanted)
			require.NoError(t, err, name)
			require.Equal(t, want, string(got), name)
		}
	}
}

func TestReads(t *testing.T) {
	for _, c := range []struct {
		name, text, want string
		input            json.RawMessage
		wanted           []string
	}{
		{"a.csv", "MÜŞTERİ NO,ID\na,1\n", `[{"müşteri_no":"a","id":"1"}]`, nil, []string{"müşteri_no", "id"}},
		{"a.csv", "Queries\n\nText\nHello, you\nWell, well\n", `[{"text":"Hello, you"},{"text":"Well, well"}]`, nil, []string{"text"}},
		{"a.csv", "text\none\n\"two, three\"\n", `[{"text":"one"},{"text":"two, three"}]`, nil, nil},
		{"a.csv", "a,b\n5\" screen,\" x \"\n", `[{"a":"5\" screen","b":" x "}]`, nil, nil},
		{"a.csv", "a,b\nx,n/a\ny,1\nz,2\n", `[{"a":"x","b":"n/a"},{"a":"y","b":"1"},{"a":"z","b":"2"}]`, nil, nil},
		{"a.csv", ",a\n0,x\n", `[{"column_1":"0","a":"x"}]`, nil, nil},
		{"a.csv", "k;v\na;1.234\nb;-0,50\nc;1 234,5\nd;\n", `[{"k":"a","v":1234},{"k":"b","v":-0.5},{"k":"c","v":1234.5},{"k":"d"}]`, typed(`"number"`), nil},
		{"a.csv", "k,v\na,1.234\nb,\n", `[{"k":"a","v":1.234},{"k":"b","v":null}]`, typed(`["number","null"]`), nil},
		{"a.csv", "v\n007\n9007199254740993\n", `[{"v":7},{"v":9007199254740993}]`, typed(`"integer"`), nil},
		{"a.csv", "v\nDOĞRU\nFALSE\n", `[{"v":true},{"v":false}]`, typed(`"boolean"`), nil},
		{"a.jsonl", "\ufeff{\"a\":1}\r\n\r\n{\"a\":2}\r\n", `[{"a":1},{"a":2}]`, nil, nil},
		{"a.jsonl", `{"a":1}`, `[{"a":1}]`, nil, nil},
		{"a.json", `[{"a":1}]`, `[{"a":1}]`, nil, []string{"a"}},
		{"-", `{"records":[1.10]}`, `[1.10]`, nil, nil},
	} {
		got, err := table.Read(c.name, []byte(c.text), c.input, c.wanted)
		require.NoError(t, err, c.text)
		require.Equal(t, `{"records":`+c.want+`}`, string(got))
	}
}

func TestRefusalsNameTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct {
		name, text, want string
		input            json.RawMessage
		wanted           []string
	}{
		{"a.csv", " \n", "a.csv:1: the file is empty", nil, nil},
		{"a.csv", "a,b\n", "a.csv:1: there are no rows", nil, nil},
		{"a.csv", "a,b\n1,2\nI\xfe\xfdl,3\n", "a.csv:3: this is not UTF-8", nil, nil},
		{"a.csv", "a,b\n1,\x00\n", "a.csv:2: this line has a zero byte", nil, nil},
		{"a.csv", "a,b\n" + strings.Repeat(",", 200_001), "a.csv:2: this line has more than", nil, nil},
		{"a.csv", "text\nHello, you\nWell, well\n", "a.csv:2: it is not clear whether", nil, nil},
		{"a.csv", "Queries\n\ntext\none\n", "a.csv:1: it is not clear whether", nil, nil},
		{"a.csv", "no,paper\nx,ID\ny,passport\n", `a.csv:1: the workflow needs a column "id"`, nil, []string{"id"}},
		{"a.xlsx", "PK", "workbook", nil, nil},
		{"a.csv", "a,b\n1,2\n3,\"open\n5,6\n", "a.csv:3: a cell starts with a quote", nil, nil},
		{"a.csv", "a,b\n5\" x,\"one\ntwo, three\"\n", "a.csv:2: a cell starts with a quote", nil, nil},
		{"a.csv", "a,b\nx,y\nx,y,z\n", "a.csv:3: the header on line 1 has 2 columns", nil, nil},
		{"a.csv", "a,b\nx,y,z\nx,y,z\n", "a.csv:2: the header on line 1 has 2 columns", nil, nil},
		{"a.csv", "a,b\nx,y\nx\n", "a.csv:3: the header on line 1 has 2 columns", nil, nil},
		{"a.csv", "a,a\nx,y\n", `columns 1 and 2 are both "a"`, nil, nil},
		{"a.csv", "a,,c\nx,y,z\n", `a.csv:2: "y" is in column 2, which has no name`, nil, nil},
		{"a.csv", "17,x\n18,y\n", "add a header row", nil, nil},
		{"a.csv", "a,b,c\nx,y,1\nTotal,,1\n", "a.csv:3: this row, \"Total\", looks like a sum", nil, nil},
		{"a.csv", "name,weight\n,kg\nx,1.5\ny,2\n", "a.csv:2: this row has words where the others have figures", nil, nil},
		{"a.csv", "no,name,sum\nSıra,Ad,Tutar\n1,x,5\n2,y,\n", "a.csv:2: this row has words", nil, nil},
		{"a.csv", "a,b\nx,y\n", `needs a column "text", and this header has "a", "b"`, nil, []string{"text"}},
		{"a.csv", "k;v\na;1.234\n", `a.csv:2: "1.234" in column "v" could be 1234 or 1.234`, typed(`"number"`), nil},
		{"a.csv", "k,v\na,\"1,234\"\n", `could be 1234 or 1.234`, typed(`"number"`), nil},
		{"a.csv", "k;v\na;01.02.2027\n", "is not a number", typed(`"number"`), nil},
		{"a.csv", "k;v\na;1,23E+15\n", "is not a whole number", typed(`"integer"`), nil},
		{"a.json", "{\n\"a\": 1,\n\"a\": 2}", `a.json:3: the key "a" stands twice`, nil, nil},
		{"a.jsonl", "{}\n{'a':1}\n", "a.jsonl:2: not valid JSON", nil, nil},
	} {
		_, err := table.Read(c.name, []byte(c.text), c.input, c.wanted)
		require.ErrorContains(t, err, c.want)
		require.True(t, problem.Is(err, problem.Invalid))
	}
}

func TestCSVKeepsTextAsText(t *testing.T) {
	got, err := table.CSV([]byte(`{"records":[{"id":"007","n":-1.50,"t":"=1+1"},{"id":"-5","t":" @x","n":null,"+more":[1,2]}]}`))
	require.NoError(t, err)
	require.Equal(t, "\ufeffid,n,t,'+more\r\n007,-1.50,'=1+1,\r\n-5,,' @x,\"[1,2]\"\r\n", string(got))

	got, err = table.CSV([]byte(`[{"a":1,"c":3},{"a":1,"b":2,"c":3}]`))
	require.NoError(t, err)
	require.Equal(t, "\ufeffa,b,c\r\n1,,3\r\n1,2,3\r\n", string(got))

	got, err = table.CSV([]byte(want))
	require.NoError(t, err)
	back, err := table.Read("report.csv", got, nil, nil)
	require.NoError(t, err)
	require.Equal(t, want, string(back))

	_, err = table.CSV([]byte(`"text"`))
	require.True(t, problem.Is(err, problem.Invalid))
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{clean, "sep=;\nid;v\n" + "1;1.234,5\n", "t\n\nv\n5\" x\n", "{\"v\":1}\n{}", "[1]"} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, data []byte, numbers bool) {
		var input json.RawMessage
		if numbers {
			input = typed(`"number"`)
		}
		got, err := table.Read("in", data, input, nil)
		if err != nil {
			require.True(t, problem.Is(err, problem.Invalid), err)
			return
		}
		require.True(t, json.Valid(got), "%q", got)
	})
}
