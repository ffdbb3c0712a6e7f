//! Searching a list, and cutting it into pages.

use serde::{Deserialize, Serialize};

const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    /// A part of the name, in either case.
    search: String,
    page: usize,
    pub internal: bool,
}

#[derive(Serialize)]
pub struct Paged<T> {
    items: Vec<T>,
    /// Of what the list lacks.
    pub warning: Option<String>,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
pub struct Place {
    page: usize,
    page_size: usize,
    total: usize,
}

impl Wanted {
    /// A page beyond the end is the last.
    pub fn pick<T>(
        &self,
        all: impl IntoIterator<Item = T>,
        name: impl Fn(&T) -> &str,
    ) -> (Vec<T>, Place) {
        let search = self.search.to_lowercase();
        let matches = |item: &T| search.is_empty() || name(item).to_lowercase().contains(&search);
        let found = Vec::from_iter(all.into_iter().filter(matches));
        let page = self.page.min(found.len().saturating_sub(1) / PAGE_SIZE);
        let place = Place {
            page,
            page_size: PAGE_SIZE,
            total: found.len(),
        };
        let items = found.into_iter().skip(page * PAGE_SIZE).take(PAGE_SIZE);
        (items.collect(), place)
    }
}

impl Place {
    pub fn of<T>(self, items: Vec<T>) -> Paged<T> {
        Paged {
            items,
            warning: None,
            place: self,
        }
    }
}
