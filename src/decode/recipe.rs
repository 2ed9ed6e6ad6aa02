use std::fmt;
use std::str::FromStr;

use encoding_rs::Encoding;

use super::{Compression, Format};

/// How the user says to decode. Whatever it leaves open is detected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recipe {
    /// Outermost first.
    pub compressions: Vec<Compression>,
    pub charset: Option<&'static Encoding>,
    pub format: Option<Format>,
    /// Open strings that hold JSON objects or arrays.
    pub nested_json: bool,
}

impl FromStr for Recipe {
    type Err = String;

    fn from_str(chain: &str) -> Result<Self, String> {
        let mut recipe = Self::default();
        for step in chain.to_lowercase().split(['>', ',', '+', ' ']).filter(|step| !step.is_empty())
        {
            if let Some(compression) =
                Compression::ALL.into_iter().find(|known| known.name() == step)
            {
                recipe.compressions.push(compression);
            } else if let Some(format) = Format::ALL.into_iter().find(|known| known.name() == step)
            {
                recipe.format = Some(format);
            } else if let Some(charset) = Encoding::for_label_no_replacement(step.as_bytes()) {
                recipe.charset = Some(charset);
            } else if step != "auto" {
                let (compressions, formats) =
                    (Compression::ALL.map(Compression::name), Format::ALL.map(Format::name));
                return Err(format!(
                    "'{step}' is not one of {}, {}, a charset, or auto",
                    compressions.join(", "),
                    formats.join(", ")
                ));
            }
        }
        Ok(recipe)
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let compressions = self.compressions.iter().map(|compression| compression.name());
        let steps: Vec<_> = compressions
            .chain(self.charset.map(Encoding::name))
            .chain(self.format.map(Format::name))
            .collect();
        f.write_str(&if steps.is_empty() {
            "auto".into()
        } else {
            steps.join(" > ").to_lowercase()
        })
    }
}
