package sqltype

import "testing"

func TestReplace(t *testing.T) {
	widen := func(flat Type) string {
		if flat.Name == "HUGEINT" {
			return "DECIMAL(38,0)"
		}
		return flat.Text
	}
	for text, want := range map[string]string{
		`HUGEINT`:                                 `DECIMAL(38,0)`,
		`HUGEINT[2][]`:                            `DECIMAL(38,0)[2][]`,
		`STRUCT(HUGEINT INTEGER)`:                 `STRUCT(HUGEINT INTEGER)`,
		`ENUM('HUGEINT', 'a[]')`:                  `ENUM('HUGEINT', 'a[]')`,
		`TUPLE(ENUM('a', 'b,)'''), HUGEINT)`:      `TUPLE(ENUM('a', 'b,)'''), DECIMAL(38,0))`,
		`MAP(DECIMAL(4,1), HUGEINT)[]`:            `MAP(DECIMAL(4,1), DECIMAL(38,0))[]`,
		`STRUCT("a, ""b" HUGEINT, c TIME_NS[])`:   `STRUCT("a, ""b" DECIMAL(38,0), "c" TIME_NS[])`,
		`UNION(t TIME WITH TIME ZONE, h HUGEINT)`: `UNION("t" TIME WITH TIME ZONE, "h" DECIMAL(38,0))`,
	} {
		if got := Parse(text).Replace(widen); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFind(t *testing.T) {
	outer := Parse(`STRUCT("INTERVAL" MAP(VARCHAR, DECIMAL(4,1)[]))`)
	if found, _ := outer.Find("DECIMAL"); found.Text != "DECIMAL(4,1)" {
		t.Errorf("got %v", found)
	}
	if _, ok := outer.Find("INTERVAL"); ok {
		t.Error("a member's name was taken for a type")
	}
}
