//! Tables, as people save them and as they get damaged.

use gramsvm::io::{Dataset, Decimal, Reader};
use gramsvm::{Label, Metric, Params, Result, Search, Split};
use ndarray::array;
use ndarray_npy::WriteNpyExt;
use proptest::prelude::*;

use crate::readers::{gzip, read};
use crate::{assert_fails, cases};

const CLEAN: &str = "size,price,sort\n1.5,1200,Öl\n2.25,-30.5,Öl\n3,0.125,Essig\n4.75,8,Essig\n";

fn table(text: impl AsRef<[u8]>) -> Result<Dataset> {
    read(&Reader::new(), text)
}

#[test]
fn ordinary_ways_of_saving_give_the_same_data() {
    let clean = table(CLEAN).unwrap();
    assert_eq!(clean.samples.to_dense(), array![[1.5, 1200.0], [2.25, -30.5], [3.0, 0.125], [4.75, 8.0]]);
    assert_eq!(clean.targets.to_labels().unwrap().classes(), [Label::parse("Essig"), Label::parse("Öl")]);
    let german = CLEAN.replace(',', ";").replace('.', ",");
    let variants = [
        format!(
            "\u{feff}Lager 3;;\r\n;;\r\n{}",
            german.replace('\n', "\r\n").replace("3;0", ";;\r\n3;0").replace("1200", "1.200")
        ),
        format!("sep=;\n{german}"),
        format!("Stock, as counted\n\n{}", CLEAN.replace(',', "\t")),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace("1200", "\"$1,200.00\"").replace("0.125", "12.5%").replace('-', "−"),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        CLEAN.lines().skip(1).map(|line| format!("{line}\n")).collect(),
        CLEAN
            .lines()
            .zip(["", "0", "1", "2", "3"])
            .map(|(line, index)| format!("{index},{line}\n"))
            .collect(),
        CLEAN
            .lines()
            .zip(["", "a,", "b,", "c,", "d,"])
            .map(|(line, name)| format!("{name}{line}\n"))
            .collect(),
    ];
    for variant in variants.iter().map(|text| text.clone().into_bytes()).chain([gzip(CLEAN)]) {
        let data = table(&variant).unwrap();
        assert_eq!(
            (data.samples.to_dense(), data.targets),
            (clean.samples.to_dense(), clean.targets.clone()),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn text_is_encoded_gaps_are_filled_and_identifiers_are_left_out() {
    let rows = (0..30).map(|row| {
        format!(
            "{},n{row},{},{},00{}\n",
            100 + row,
            ["red", "blue"][row % 2],
            if row == 3 { String::new() } else { row.to_string() },
            row % 2
        )
    });
    let mut reader = Reader::new();
    reader.target = Some("CODE".into());
    let data = read(&reader, format!("id,name,colour,age,code\n{}", rows.collect::<String>())).unwrap();
    assert_eq!(data.schema.as_ref().unwrap().feature_names().unwrap(), ["colour=blue", "colour=red", "age"]);
    assert_eq!(data.samples.to_dense().row(3), array![1.0, 0.0, 15.0]);
    for words in
        ["\"id\" is left out", "\"name\" is left out", "\"colour\" is one-hot", "\"age\" has 1 empty cells"]
    {
        assert!(data.notes.iter().any(|note| note.contains(words)), "{:?}", data.notes);
    }

    let mut model = Params::default().fit(&data.samples, &data.targets, None).unwrap();
    model.set_schema(data.schema);
    let model = gramsvm::Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(model.labels(), [Label::Text("000".into()), Label::Text("001".into())]);
    let test = read(&Reader::for_model(&model), "AGE;extra;Colour\n2,5;x;red\nNA;y;green\n").unwrap();
    assert_eq!(test.samples.to_dense(), array![[0.0, 1.0, 2.5], [0.0, 0.0, 15.0]]);
    assert_fails(read(&Reader::for_model(&model), "age,code\n1,000\n"), &["no column \"colour\""]);
    assert_fails(
        read(&Reader::for_model(&model), "age,colour\nold,red\n"),
        &["line 2", "\"old\" in column \"age\""],
    );
}

#[test]
fn faults_and_doubts_give_the_line_and_the_cause() {
    let faults = [
        ("5,6", "2 cells"),
        ("5,6,Öl,7", "4 cells"),
        ("5,six,Öl", "\"six\" in column \"price\""),
        ("5,inf,Öl", "finite"),
        ("5,6,", "no target"),
    ];
    for (line, cause) in faults {
        assert_fails(table(format!("{CLEAN}\n{line}\n")), &["line 7", cause]);
    }
    assert_fails(table(format!("{CLEAN}5,6,\"Öl\n7,8,Öl\n")), &["line 6", "quotation mark"]);
    assert_fails(table([CLEAN.as_bytes(), b"5,6,\xd6l\n"].concat()), &["line 6", "UTF-8"]);
    assert_fails(table(CLEAN.replace("price", "size")), &["more than one column"]);
    assert_fails(table("size,sort\n"), &["no rows"]);
    let unclear = "a;b\n1,234;x\n2,500;y\n";
    let mut reader = Reader::new();
    assert_fails(table(unclear), &["line 2", "1,234", "Reader::decimal"]);
    reader.decimal = Some(Decimal::Comma);
    assert_eq!(read(&reader, unclear).unwrap().samples.to_dense(), array![[1.234], [2.5]]);
}

#[test]
fn a_continuous_target_is_told_from_classes() {
    let targets = |each: &dyn Fn(usize) -> f64| gramsvm::Targets::Values((0..500).map(each).collect());
    assert!(
        targets(&|row| (row as f64).sin()).is_continuous()
            && targets(&|row| (row * row) as f64).is_continuous()
    );
    assert!(
        !targets(&|row| (row % 26) as f64).is_continuous()
            && !targets(&|row| 0.5 + (row % 3) as f64).is_continuous()
    );
}

fn npy() -> Vec<u8> {
    let mut bytes = Vec::new();
    array![[1.5f32, 2.0, 0.0], [3.0, 4.0, 1.0]].write_npy(&mut bytes).unwrap();
    bytes
}

#[test]
fn an_array_is_a_table_whose_last_column_is_the_target() {
    let data = table(npy()).unwrap();
    assert_eq!(
        (data.samples.to_dense(), &*data.targets.to_values().unwrap()),
        (array![[1.5, 2.0], [3.0, 4.0]], &[0.0, 1.0][..])
    );
    assert_fails(table(&npy()[..140]), &[".npy", "3 of its 6 values"]);
    assert_fails(table([npy(), vec![0]].concat()), &[".npy", "more data"]);
}

#[test]
fn an_array_may_have_any_listed_type_in_either_order() {
    fn check<T: ndarray_npy::WritableElement + Copy>(values: [T; 2], expected: [f64; 2]) {
        let rows = array![[0, 1, 1], [0, 0, 1], [1, 1, 0]];
        for pattern in [rows.view(), rows.t()] {
            let mut bytes = Vec::new();
            pattern.mapv(|which: usize| values[which]).write_npy(&mut bytes).unwrap();
            let features = pattern.slice(ndarray::s![.., ..2]).mapv(|which| expected[which]);
            assert_eq!(table(bytes).unwrap().samples.to_dense(), features);
        }
    }
    check([-0.1f64, 1e300], [-0.1, 1e300]);
    check([-0.5f32, 3.0], [-0.5, 3.0]);
    check([-1i64, 1 << 40], [-1.0, 2f64.powi(40)]);
    check([-1i32, 70_000], [-1.0, 70_000.0]);
    check([-1i16, 300], [-1.0, 300.0]);
    check([1u8, 255], [1.0, 255.0]);
    check([false, true], [0.0, 1.0]);

    let mut other_type = Vec::new();
    array![[1u16, 2]].write_npy(&mut other_type).unwrap();
    assert_fails(table(other_type), &["type is none of"]);
    let mut vector = Vec::new();
    array![1.0, 2.0].write_npy(&mut vector).unwrap();
    assert_fails(table(vector), &["1 dimensions"]);
}

proptest! {
    #![proptest_config(cases(3000))]

    #[test]
    fn damage_gives_an_error_or_no_more_than_the_file_holds(kind in 0..3usize, edits in prop::collection::vec(any::<(usize, u8, u8)>(), 1..8)) {
        let mut bytes = [CLEAN.into(), CLEAN.replace(',', ";").replace('.', ",").into(), npy()][kind].clone();
        for (at, byte, how) in edits {
            let at = at % bytes.len();
            match how % 8 {
                0 => bytes[at] = byte,
                1 => bytes.truncate(at + 1),
                _ => bytes[at] = b"019,;.\"\n\r\t -x"[usize::from(byte) % 13],
            }
        }
        let clean = Reader::new().read_from(CLEAN.as_bytes(), "t.csv").unwrap();
        for data in [Reader::new(), Reader::like(&clean)].iter().filter_map(|reader| reader.read_from(&bytes[..], "t.csv").ok()) {
            prop_assert!(data.samples.n_rows() + data.samples.to_sparse().nnz() <= 2 * bytes.len());
        }
    }
}

#[test]
fn a_model_from_an_array_skips_an_index_and_knows_its_labels_in_any_spelling() {
    let model = gramsvm::Svc::new().fit(&array![[0.0, 0.0], [5.0, 5.0]], &[false, true]).unwrap();
    for text in [",a,b\n0,1,2\n1,3,4\n", ",a,b,t\n0,1,2,TRUE\n1,3,4,False\n", "1,2,true\n,,\n3,4,false\n"] {
        let data = read(&Reader::for_model(&model), text).unwrap();
        assert_eq!(data.samples.to_dense(), array![[1.0, 2.0], [3.0, 4.0]]);
        assert_eq!(
            data.targets.to_labels().is_ok_and(|labels| labels.classes() == model.labels()),
            text.len() > 17
        );
        assert_eq!(data.notes.iter().any(|note| note.contains("cells are empty")), text.contains(",,"));
    }
}

#[test]
fn row_numbers_in_front_of_a_headerless_table_do_not_shift_it_in_silence() {
    let train = table("a,b,y\n0.5,1.5,0\n2.5,0.5,1\n").unwrap();
    let classifier = Params::default().fit(&train.samples, &train.targets, None).unwrap();
    let mut regressor = Params::default();
    regressor.task = gramsvm::Task::Svr;
    let regressor = regressor.fit(&train.samples, &train.targets, None).unwrap();
    let counted = "0,0.5,1.5\n1,2.5,0.5\n2,1.5,3.5\n";
    let shuffled: String = (0..12).map(|row| format!("{},0.5,1\n", row * 5 % 12)).collect();
    for schema in [None, train.schema] {
        let [classifier, regressor] = [&classifier, &regressor].map(|model| {
            let mut model = model.clone();
            model.set_schema(schema.clone());
            model
        });
        assert_fails(
            read(&Reader::for_model(&classifier), counted),
            &["row numbers", "`Reader::target` to 3"],
        );
        for (model, text, warns) in [
            (&regressor, counted, true),
            (&regressor, "0,0.5,1.5\n", true),
            (&classifier, "17,0.5,1.5\n4,2.5,0.5\n", true),
            (&classifier, &shuffled, true),
            (&classifier, "17,0.5,1\n4,2.5,0\n", false),
            (&regressor, "0,0.5,1\n1,2.5,0\n1,2.5,0\n", false),
            (&regressor, "0,0.5\n1,2.5\n2,1.5\n", false),
        ] {
            let data = read(&Reader::for_model(model), text).unwrap();
            assert_eq!(data.warnings.concat().contains("row numbers"), warns, "{text}");
        }
        let mut reader = Reader::for_model(&classifier);
        reader.target = Some("3".into());
        assert!(read(&reader, counted).unwrap().warnings.is_empty());
    }
}

/// Rows of a size with gaps, a colour and a class. `is_odd` rows get a huge size and a colour of their own.
fn survey(is_odd: impl Fn(usize) -> bool) -> String {
    let line = |row: usize| {
        let size = if is_odd(row) { 1000 + row } else { row * 7 % 11 + 4 * (row % 2) };
        let size = if row % 7 < 2 { String::new() } else { size.to_string() };
        format!(
            "{size},{},{}\n",
            if is_odd(row) { "grey" } else { ["red", "blue", "green"][row % 3] },
            row % 2
        )
    };
    (0..60).map(line).fold("size,colour,class\n".to_owned(), |text, line| text + &line)
}

#[cfg(feature = "cli")]
#[test]
fn held_out_rows_teach_a_table_nothing() {
    use gramsvm::{Model, train_test_split};

    let shell = crate::command::Shell::new();
    let plain = survey(|_| false);
    let split = train_test_split(60, &table(&plain).unwrap().targets, 0.4, 0).unwrap();
    let odd = survey(|row| split.test.contains(&row));
    shell.write(
        "weights",
        (0..60).map(|row| if split.test.contains(&row) { "0\n" } else { "1\n" }).collect::<String>(),
    );
    let complete = |text: &str| text.replace("\n,", "\n3,");
    for (texts, flags) in [
        ([plain.clone(), odd.clone()], "--test-fraction 0.4"),
        ([plain.clone(), odd.clone()], "--weights weights"),
        ([complete(&plain), complete(&odd)], "--test-fraction 0.4 --ignore colour"),
    ] {
        let [first, second] = texts.map(|text| {
            shell.write("survey.csv", text);
            shell.ok(&format!("train survey.csv {flags} -o model"));
            Model::load(shell.path("model")).unwrap()
        });
        assert_eq!(first.schema(), second.schema(), "{flags}");
        approx::assert_relative_eq!(
            first.report().dual_objective,
            second.report().dual_objective,
            max_relative = 1e-6
        );
    }
}

#[test]
fn each_fold_of_a_table_is_read_as_if_it_were_two_files() {
    let text = survey(|row| row >= 35);
    let data = table(&text).unwrap();
    let params = Params::default();
    let lines = text.lines().collect::<Vec<_>>();
    let splits = [(0..30, 30..60), (25..60, 0..25)]
        .map(|(train, test)| Split { train: train.collect(), test: test.collect() });
    let mut search = Search::new(vec![params.clone()], splits.to_vec());
    search.metric = Metric::RocAuc;
    for (split, trial) in splits.iter().zip(&search.run_on(&data, None).unwrap().trials[0]) {
        let file =
            |rows: &[usize]| rows.iter().fold(lines[0].to_owned(), |file, row| file + "\n" + lines[row + 1]);
        let train = table(file(&split.train)).unwrap();
        let test = read(&Reader::like(&train), file(&split.test)).unwrap();
        let (own_train, own_test) = data.clone().split(split).unwrap();
        assert_eq!(
            (&own_train.schema, &own_train.samples, &own_test.samples),
            (&train.schema, &train.samples, &test.samples)
        );
        let model = params.fit(&train.samples, &train.targets, None).unwrap();
        approx::assert_abs_diff_eq!(
            trial.score,
            search.metric.of(&model, &test.samples, &test.targets).unwrap(),
            epsilon = 0.01
        );
    }
}

/// The text is cut into pieces at line breaks, and here nearly all of those are in quotes.
#[test]
fn line_breaks_in_quotes_survive_in_a_long_file() {
    let labels = [format!("a{}", "\r\nb".repeat(200)), format!("c \"\"{}\"\"", "\nd".repeat(70_000))];
    let row = |row: usize| format!("{row}.5,1,\"{}\"\r\n", labels[usize::from(row % 500 == 7)]);
    let text = format!("x,z,y\r\n{}", (0..2000).map(row).collect::<String>());
    let data = table(&text).unwrap();
    assert!(data.samples.to_dense().column(0).iter().copied().eq((0..2000).map(|row| f64::from(row) + 0.5)));
    assert_eq!(data.targets.to_labels().unwrap().classes().len(), 2);

    let next_line = text.lines().count() + 1;
    assert_fails(table(format!("{text}1\r\n")), &[&format!("line {next_line}"), "1 cells"]);
    assert_fails(table(format!("{text}1,1,\"e\r\n")), &[&format!("line {next_line}"), "not closed"]);
}
