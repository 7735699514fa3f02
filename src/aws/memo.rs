//! Remembers the answers to reads, for a command that looks at the account once and needs some answers several times.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::OnceCell;

/// The answers so far, by a key that names the read. It is off by default, since a scaler needs fresh answers.
#[derive(Default)]
pub(super) struct Memo {
    pub is_on: Cell<bool>,
    answers: RefCell<HashMap<String, Rc<dyn Any>>>,
}

impl Memo {
    /// Returns the answer under this key. Only the first caller's `read` is run, and the others wait for it.
    pub async fn once<T: Clone + 'static>(&self, key: &str, read: impl Future<Output = T>) -> T {
        match self.cell(key) {
            Some(cell) => cell.get_or_init(|| read).await.clone(),
            None => read.await,
        }
    }

    /// Returns the answer under this key, if there is one yet.
    pub fn get<T: Clone + 'static>(&self, key: &str) -> Option<T> {
        self.cell(key)?.get().cloned()
    }

    /// Keeps an answer that came as a part of a larger read, unless the key has one already.
    pub fn keep<T: Clone + 'static>(&self, key: &str, answer: &T) {
        if let Some(cell) = self.cell(key) {
            cell.set(answer.clone()).ok();
        }
    }

    fn cell<T: 'static>(&self, key: &str) -> Option<Rc<OnceCell<T>>> {
        if !self.is_on.get() {
            return None;
        }
        let mut answers = self.answers.borrow_mut();
        let cell = answers
            .entry(key.to_owned())
            .or_insert_with(|| Rc::new(OnceCell::<T>::new()));
        cell.clone().downcast().ok()
    }
}
