//! LIBSVM text, as people save it and as it gets damaged.

use std::io::Write;

use gramsvm::io::{Dataset, Reader};
use gramsvm::{Kernel, Params, Result, Targets};
use ndarray::array;
use proptest::prelude::*;

use crate::referee::{assert_within, scores};
use crate::{assert_fails, cases};

const CLEAN: &str = "2 1:0.25 3:-4\n2 2:1.5\n-3 1:-1 2:0.5 3:8\n-3\n";

pub fn read(reader: &Reader<'_>, contents: impl AsRef<[u8]>) -> Result<Dataset> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    reader.read(&file)
}

pub fn gzip(contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(contents.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn ordinary_ways_of_saving_give_the_same_data() {
    let clean = read(&Reader::new(), CLEAN).unwrap();
    assert_eq!(
        clean.samples.to_dense(),
        array![[0.25, 0.0, -4.0], [0.0, 1.5, 0.0], [-1.0, 0.5, 8.0], [0.0, 0.0, 0.0]]
    );
    let variants = [
        format!("\u{feff}{}\r\n", CLEAN.replace('\n', "\r\n\r\n").replace(' ', "\t")).into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        "# made, by hand\n+2.0 qid:1 3:-4e0 1:.25 # first: row\n+2.0  2:1.5 3:0\n-3.0 2:0.5 1:-1 3:+8\n-3.0 qid:2"
            .into(),
        "2 0:0.25 2:-4\n2 1:1.5\n-3 0:-1 1:0.5 2:8\n-3\n".into(),
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(CLEAN),
    ];
    for variant in variants {
        let data = read(&Reader::new(), variant).unwrap();
        assert_eq!(
            (data.samples.to_dense(), data.targets),
            (clean.samples.to_dense(), clean.targets.clone())
        );
    }
}

#[test]
fn faults_give_the_line_and_the_cause() {
    let faults = [
        ("2 0.5 1", "no colon"),
        ("2 1:0.5 2:", "no value"),
        ("2 1:nan", "not finite"),
        ("2 1:1 1:2", "repeated"),
        ("2 4294967297:1", "past the limit"),
        ("2 -1:1", "whole number"),
        ("2 1:0,5", "comma"),
        ("nan 1:1", "not finite"),
        ("2o 1:1", "text label"),
        ("1:1", "no label"),
    ];
    for (line, cause) in faults {
        assert_fails(read(&Reader::new(), format!("{CLEAN}\r\n{line}\n")), &["line 6", cause]);
    }
    assert_fails(read(&Reader::new(), ""), &["line 1", "empty"]);
    assert_fails(read(&Reader::new(), &gzip(CLEAN)[..30]), &[]);
    assert_fails(read(&Reader::new(), format!("{}2 1:x\n", CLEAN.repeat(250_000))), &["line 1000001"]);
    assert_fails(
        read(&Reader::new(), format!("{CLEAN}2 {}", "1".repeat(gramsvm::io::MAX_LINE_BYTES))),
        &["line 5", "longer than"],
    );
}

#[test]
fn test_files_follow_the_training_files_index_base_and_may_have_any_width() {
    let data = read(&Reader::new(), "2 0:0.25 2:-4\n2 1:1.5\n-3 0:-1 1:0.5 2:8\n-3\n").unwrap();
    let mut params = Params::default();
    params.kernel = Kernel::rbf(0.1);
    let mut model = params.fit(&data.samples, &data.targets, None).unwrap();
    model.set_schema(data.schema);
    let train =
        ndarray::concatenate![ndarray::Axis(1), data.samples.to_dense(), ndarray::Array2::zeros((4, 1))];
    for (text, row) in [
        ("2 1:1", [0.0, 1.0, 0.0, 0.0]),
        ("0:3", [3.0, 0.0, 0.0, 0.0]),
        ("2 1:1 2000000000:2", [0.0, 1.0, 0.0, 2.0]),
    ] {
        let test = read(&Reader::for_model(&model), text).unwrap();
        assert_within(
            &model.decision_function(&test.samples).unwrap(),
            &scores(&model, &train, &ndarray::arr2(&[row])),
            1e-6,
        );
    }
    model.set_schema(read(&Reader::new(), CLEAN).unwrap().schema);
    assert_fails(read(&Reader::for_model(&model), "2 0:1"), &["line 1", "index 0", "Reader::zero_based"]);
}

#[test]
fn a_file_of_another_base_is_read_right_or_with_a_warning() {
    let rows = array![[0.0, 1.0, 2.0, 0.0, 4.0], [0.0, 5.0, 6.0, 0.0, 7.0]];
    let unbased = Params::default().fit(&rows, &Targets::Values(vec![0.0, 9.0]), None).unwrap();
    let with_base = |text: &str| {
        let mut model = unbased.clone();
        model.set_schema(read(&Reader::new(), text).unwrap().schema);
        model
    };
    let from_zero = with_base("1 0:1");
    let from_one = with_base("1 1:1");
    let many_from_zero = "1 1:8 2:3 4:3\n".repeat(4);
    let many_from_one = "1 2:8 3:3\n".repeat(8);
    // The model, the file, the stated base, the feature that gets the 8, and whether there is a warning.
    let cases = [
        (&from_zero, "1 2:8 5:1", None, 1, true),
        (&from_zero, "1 2:8", None, 2, true),
        (&from_zero, "1 2:8", Some(false), 1, false),
        (&from_zero, "1 2:8 5:1", Some(true), 2, false),
        (&from_zero, "1 0:1 2:8 5:1", None, 2, false),
        (&from_one, "1 0:1 2:8 4:1", None, 2, true),
        (&from_one, "1 0:1 2:8", Some(true), 2, false),
        (&from_one, "1 0:8 2:1", Some(false), 5, false),
        (&from_one, "1 2:8", None, 1, false),
        (&unbased, "1 2:8 5:1", None, 1, false),
        (&unbased, "1 0:1 2:8", None, 2, false),
        (&unbased, &many_from_zero, None, 1, true),
        (&unbased, &many_from_one, None, 1, false),
        (&unbased, "1 2:8", None, 1, true),
        (&unbased, "1 2:8", Some(true), 2, false),
    ];
    for (model, text, zero_based, feature, warns) in cases {
        let mut reader = Reader::for_model(model);
        reader.zero_based = zero_based;
        let data = read(&reader, text).unwrap();
        assert_eq!(
            data.samples.to_dense().row(0).iter().position(|&value| value == 8.0),
            Some(feature),
            "{text}"
        );
        assert_eq!(data.warnings.concat().contains("Reader::zero_based"), warns, "{text}");
    }
}

proptest! {
    #![proptest_config(cases(500))]

    #[test]
    fn written_numbers_come_back_exactly(rows in prop::collection::vec((0.1..0.9f64, prop::array::uniform3(-1e300..1e300f64)), 1..5)) {
        let text: String = rows.iter().map(|(label, [a, b, c])| format!("{label} 1:{a:e} 2:{b} 3:{c:E}\n")).collect();
        let data = read(&Reader::new(), text).unwrap();
        prop_assert_eq!(data.samples.to_dense(), ndarray::arr2(&rows.iter().map(|row| row.1).collect::<Vec<_>>()));
        prop_assert_eq!(data.targets, Targets::Values(rows.iter().map(|row| row.0).collect()));
    }

    #[test]
    fn damaged_text_gives_an_error_or_no_more_than_it_holds(edits in prop::collection::vec((0..CLEAN.len(), any::<u8>(), any::<bool>()), 1..6)) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte, is_plausible)| bytes[at] = if is_plausible { b"0129 :.-e#\n\r,"[usize::from(byte) % 13] } else { byte });
        if let Ok(data) = read(&Reader::new(), &bytes) {
            prop_assert!(data.samples.n_rows() + data.samples.to_sparse().nnz() <= bytes.len());
        }
    }
}
