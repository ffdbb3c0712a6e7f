//! A fuzzer's bytes, read as choices. Past the end, every choice is zero.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number below `bound`, from one byte.
    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    /// A number from two bytes, the low one first.
    pub fn wide(&mut self) -> usize {
        self.below(256) | self.below(256) << 8
    }

    /// A length, then up to that many bytes.
    pub fn bytes(&mut self) -> &'a [u8] {
        let length = self.below(256).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }
}
