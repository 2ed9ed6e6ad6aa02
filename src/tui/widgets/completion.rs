//! Names that a form's field can be completed to.

use crate::display;

/// What the names are of.
#[derive(Clone, Debug, PartialEq)]
pub enum Names {
    Exchanges,
    /// Those in a folder, as it was typed. Each name starts with that, and a folder's ends in `/`.
    Files(String),
}

pub struct Completion {
    /// The index of its field.
    pub field: usize,
    of: Names,
    /// `None` until they have been asked for.
    names: Option<Vec<String>>,
}

impl Completion {
    pub fn new(field: usize, of: Names) -> Self {
        Self { field, of, names: None }
    }

    /// Says what to ask for, if `typed` needs names that it doesn't have.
    pub fn follow(&mut self, typed: &str) -> Option<Names> {
        let folder = &typed[..typed.rfind('/').map_or(0, |slash| slash + 1)];
        if matches!(&self.of, Names::Files(listed) if listed != folder) {
            (self.of, self.names) = (Names::Files(folder.into()), None);
        }
        self.names.is_none().then(|| {
            self.names = Some(Vec::new());
            self.of.clone()
        })
    }

    pub fn receive(&mut self, of: &Names, mut names: Vec<String>) {
        if *of == self.of {
            names.retain(|name| !name.is_empty() && !name.contains(display::is_unsafe));
            names.sort_unstable();
            self.names = Some(names);
        }
    }

    fn folder(&self) -> &str {
        if let Names::Files(folder) = &self.of { folder } else { "" }
    }

    /// Those that start with `typed`, without their folder. Hidden files need their dot typed.
    pub fn matches<'a>(&'a self, typed: &'a str) -> impl Iterator<Item = &'a str> {
        let folder = self.folder();
        let names = self.names.iter().flatten().filter(move |name| name.starts_with(typed));
        let names = names.filter_map(move |name| name.strip_prefix(folder));
        names.filter(move |name| typed.len() > folder.len() || !name.starts_with('.'))
    }

    /// `typed` and all that its matches go on with, if that is anything.
    pub fn extend(&self, typed: &str) -> Option<String> {
        let folder = self.folder();
        let common = self.matches(typed).reduce(|common, name| {
            let same = common.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
            &common[..common.floor_char_boundary(same)]
        })?;
        Some(format!("{folder}{common}")).filter(|longer| longer.len() > typed.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_extends_as_far_as_the_matches_agree() {
        let mut completion = Completion::new(0, Names::Files(String::new()));
        let asked = completion.follow("d/o").unwrap();
        assert_eq!((&asked, completion.follow("d/or")), (&Names::Files("d/".into()), None));
        let names = ["d/orders.é", "d/orders.è", "d/old/", "d/.hidden", "d/x\x1b"];
        completion.receive(&asked, names.map(String::from).into());
        completion.receive(&Names::Files(String::new()), vec!["late".into()]);
        let extended =
            ["d/", "d/or", "d/ol", "d/.", "d/x", "d/orders."].map(|typed| completion.extend(typed));
        assert_eq!(
            extended.each_ref().map(Option::as_deref),
            [Some("d/o"), Some("d/orders."), Some("d/old/"), Some("d/.hidden"), None, None]
        );
    }
}
